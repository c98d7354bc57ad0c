"""Routes for downloading and publishing checkpoints, and for promotions."""

from fastapi import APIRouter

router = APIRouter(tags=["shipping"])
