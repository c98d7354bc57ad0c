"""One promotion for each model and target, and publications of checkpoints."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("target", sa.Text()))
    op.add_column(
        "decisions", sa.Column("replaced", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    _name_targets()
    # Until now a promotion replaced the model's last one, whatever its runtime and GPU.
    op.execute(
        """UPDATE decisions SET replaced = true WHERE action = 'promote' AND id NOT IN (
            SELECT max(decisions.id) FROM decisions JOIN searches ON searches.id = search_id
            WHERE action = 'promote' GROUP BY searches.model
        )"""
    )
    op.create_table(
        "publications",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column(
            "candidate_id",
            sa.Integer(),
            sa.ForeignKey("candidates.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("checkpoint_digest", "kind", "destination", "author", "state", "message")
        ),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("public", "replace", "local")),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("lease_until", sa.Double()),
        sa.Column("sent_bytes", sa.BigInteger(), nullable=False),
        sa.Column("total_bytes", sa.BigInteger(), nullable=False),
        sa.Column("url", sa.Text()),
        sa.Column("revision", sa.Text()),
        sa.Column("finished_at", sa.DateTime()),
    )


def _name_targets() -> None:
    """Give each promotion its search's runtime and GPU as its target, such as "vllm-h100"."""
    connection = op.get_bind()
    name_them = sa.text(
        "UPDATE decisions SET target = :name WHERE search_id = :search AND action = 'promote'"
    )
    for search_id, stored in connection.execute(sa.text("SELECT id, target FROM searches")).all():
        settings = json.loads(stored)
        gpu = settings.get("gpu") or ""
        gpu_name = gpu["name"] if isinstance(gpu, dict) else gpu
        name = "-".join([settings.get("runtime", "vllm"), *gpu_name.lower().split()])
        connection.execute(name_them, {"name": name, "search": search_id})
