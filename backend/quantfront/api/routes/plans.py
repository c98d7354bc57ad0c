from fastapi import APIRouter, Response

from quantfront.api.routes.common import Work
from quantfront.core.spec import PlanSpec
from quantfront.services import plans, views

router = APIRouter(tags=["plans"])

_PENDING = {"model": views.Job, "description": "The model is being profiled. Ask again."}


@router.post("/plans", response_model=None, responses={200: {"model": views.Plan}, 202: _PENDING})
def make_plan(workspace: Work, spec: PlanSpec, response: Response) -> views.Plan | views.Job:
    """A recipe's coverage, costs and findings, from the model's config alone.

    For a config that is new, this answers 202 until a worker has read its structure.
    """
    answer = plans.PlanRequest(workspace, spec).answer()
    if isinstance(answer, views.Job):
        response.status_code, response.headers["Retry-After"] = 202, "1"
    return answer
