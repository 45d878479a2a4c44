"""One module for each dataset format, with its reader beside its writer."""
