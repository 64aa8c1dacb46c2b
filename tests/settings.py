from testproject.settings import *  # noqa: F403
