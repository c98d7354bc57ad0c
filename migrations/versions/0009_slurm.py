"""Slurm's partitions, and the allocations that were submitted to them."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "slurm_offers",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("offer", sa.Text(), nullable=False),
        sa.Column("offered_until", sa.Double(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("paused_until", sa.Double(), nullable=False),
        sa.Column("problem", sa.Text()),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "slurm_allocations",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("offer", sa.Text(), nullable=False),
        sa.Column("log_folder", sa.Text(), nullable=False),
        sa.Column("slurm_id", sa.Text()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("state_since", sa.Double(), nullable=False),
        sa.Column("needed_at", sa.Double(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("is_withdrawn", sa.Boolean(), nullable=False),
        sa.Column("worker", sa.Text()),
        sa.Column("problem", sa.Text()),
        sa.Column("unfinished_job", sa.Integer()),
        sa.Column("unfinished_progress", sa.Double()),
        sa.Column("ended_at", sa.DateTime()),
        sa.UniqueConstraint("name"),
    )
    op.create_index("ix_slurm_allocations_ended_at", "slurm_allocations", ["ended_at"])
