"""Signed webhooks: which messages are queued, how they are sent, and what admins see."""
