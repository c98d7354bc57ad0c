"""Print the deliveries of webhooks."""

from quantfront import schemas
from quantfront.cli.output.terminal import write_page
from quantfront.core.units import counted, moment


def print_deliveries(page: schemas.Page[schemas.Delivery]) -> None:
    rows = [
        (
            str(each.id),
            each.receiver,
            f"{each.message.type}\n{moment(each.created_at)}",
            _outcome(each),
        )
        for each in page.items
    ]
    write_page(("#", "Receiver", "Message", "Outcome"), rows, page.total, "No delivery matches.")


def _outcome(delivery: schemas.Delivery) -> str:
    lines = [f"{delivery.state}, after {counted(delivery.attempts, 'attempt')}", delivery.error]
    if delivery.next_attempt_at:
        lines.append(f"Next: {moment(delivery.next_attempt_at)}")
    return "\n".join(filter(None, lines))
