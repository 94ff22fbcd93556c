"""The demos behind `make outbox-up`, `make cdc-up` and `make up`."""
