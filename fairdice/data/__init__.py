"""What a log is: on the host, and on the device."""
