"""A shop on django-oscar. It runs in an environment of its own."""

import json
import os

import oscar
import pymysql
from oscar.defaults import *  # noqa: F403

pymysql.install_as_MySQLdb()

SECRET_KEY = "for-tests"
SITE_ID = 1
INSTALLED_APPS = [*oscar.INSTALLED_APPS, "sorl.thumbnail"]
HAYSTACK_CONNECTIONS = {"default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}}
DATABASES = {"default": {"ENGINE": "django.db.backends.mysql", **json.loads(os.environ["SHOP_DATABASE"])}}
