"""A typed Python client for a Quantfront server's API.

Importing it loads none of the server's libraries, such as SciPy, SQLAlchemy or FastAPI.
"""

from quantfront.client.candidates import CandidateCalls
from quantfront.client.connection import ApiError
from quantfront.client.integrations import IntegrationCalls
from quantfront.client.operations import OperationCalls
from quantfront.client.searches import SearchCalls
from quantfront.client.shipping import ShippingCalls
from quantfront.client.specs import SpecCalls
from quantfront.interop.checkpoints.download import DownloadError

__all__ = ["ApiError", "Client", "DownloadError"]


class Client(
    SearchCalls, SpecCalls, CandidateCalls, ShippingCalls, IntegrationCalls, OperationCalls
):
    """A connection to one server. Methods that list things fetch every page as it is needed."""
