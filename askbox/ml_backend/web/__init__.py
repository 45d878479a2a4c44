"""The backend's HTTP server: the ML backend protocol, the dashboard and the metrics."""
