"""A reusable app's tasks, for a framework that the project doesn't have."""

import a_queue_that_is_not_installed  # noqa: F401
