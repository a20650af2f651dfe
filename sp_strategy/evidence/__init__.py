"""Statistics on a finished run: the verdict, the leak screen and the diagnostics."""
