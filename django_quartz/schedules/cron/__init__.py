"""Cron expressions, in the dialects of Quartz and Unix."""
