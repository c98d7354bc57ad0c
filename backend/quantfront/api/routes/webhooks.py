"""Routes for webhook deliveries."""

from fastapi import APIRouter

router = APIRouter(tags=["webhooks"])
