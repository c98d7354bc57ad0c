"""Imported results, screens and acknowledgements."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # SQLite can drop NOT NULL only by rebuilding the table, which other tables refer to.
    for name, kind in (
        ("recipe", sa.Text()),
        ("active_bytes", sa.BigInteger()),
        ("bits", sa.Double()),
    ):
        op.add_column("candidates", sa.Column("moved", kind))
        op.execute(f"UPDATE candidates SET moved = {name}")
        op.execute(f"ALTER TABLE candidates DROP COLUMN {name}")
        op.execute(f"ALTER TABLE candidates RENAME COLUMN moved TO {name}")
    for name in ("screen", "location"):
        op.add_column("candidates", sa.Column(name, sa.Text()))
    op.add_column(
        "decisions", sa.Column("acknowledged", sa.Text(), nullable=False, server_default="[]")
    )
    op.create_table(
        "reports",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("candidate_id", sa.Integer(), nullable=False),
        sa.Column("benchmark", sa.Text(), nullable=False),
        sa.Column("report", sa.Text(), nullable=False),
        sa.Column("baseline", sa.Text()),
        sa.Column("match", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["candidate_id"], ["candidates.id"], name="fk_reports_candidate_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_reports"),
    )
    op.create_index("ix_reports_candidate_id", "reports", ["candidate_id"])
