import time

# Recent enough for any retention.
AN_HOUR_AGO = (int(time.time()) - 3600) * 1000


def numbered(numbers, **fields):
    return [{"value": b"%d" % number, **fields} for number in numbers]


def numbers(records):
    return [int(record.value) for record in records]


def contents(records):
    return [(record.key, record.value, list(record.headers), record.timestamp) for record in records]
