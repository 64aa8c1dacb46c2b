"""iCalendar's recurrence rules (RFC 5545): reading them, finding their times, and saying them in English."""
