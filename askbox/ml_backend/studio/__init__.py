"""Label Studio's API, its images, and the local server that `askbox up` starts."""
