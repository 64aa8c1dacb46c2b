import logging
import sys

from django.core.management import BaseCommand

logger = logging.getLogger(__name__)


class Command(BaseCommand):
    def handle(self, **options):
        logger.info("logged at INFO")
        print("printed")
        sys.exit(0)
