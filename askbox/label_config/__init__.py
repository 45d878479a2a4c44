"""The labeling config, and Label Studio results to and from our types. No HTTP here."""
