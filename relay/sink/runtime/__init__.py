"""The apply loop: joins the group, fetches batches and commits them with their offsets."""
