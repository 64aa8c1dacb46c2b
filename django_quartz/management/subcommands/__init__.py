"""The subcommands of `manage.py quartz`."""
