"""Calendars: the rules as users give them, and the times that they exclude."""
