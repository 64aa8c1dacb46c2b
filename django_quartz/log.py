import logging

# Under "django", where Django's default logging mails errors to the admins.
logger = logging.getLogger("django.quartz")
