"""Routes for saved recipes."""

from fastapi import APIRouter

router = APIRouter(tags=["saved recipes"])
