"""Candidates' stages and costs, searches' modes and drafts, and plans' profiles."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_SECONDS = {
    "sqlite": "(julianday(finished_at) - julianday(started_at)) * 86400",
    "postgresql": "extract(epoch FROM finished_at - started_at)",
}


def upgrade() -> None:
    for table, name, default in (
        ("searches", "mode", "auto"),
        ("searches", "shipped", "[]"),
        ("searches", "drafts", "[]"),
        ("candidates", "stage", "started"),
        ("candidates", "findings", "[]"),
        ("candidates", "reported", "{}"),
    ):
        op.add_column(table, sa.Column(name, sa.Text(), nullable=False, server_default=default))
    for name in ("cost", "setup", "author"):
        op.add_column("candidates", sa.Column(name, sa.Text()))
    op.add_column(
        "candidates", sa.Column("exempt", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    for table, name in (("candidates", "estimate"), ("jobs", "seconds")):
        op.add_column(table, sa.Column(name, sa.Double(), nullable=False, server_default="0"))
    op.execute("UPDATE candidates SET estimate = active_bytes")
    op.execute(f"UPDATE jobs SET seconds = coalesce({_SECONDS[op.get_bind().dialect.name]}, 0)")
    with op.batch_alter_table("jobs") as jobs:
        jobs.alter_column("search_id", existing_type=sa.Integer(), nullable=True)
    op.create_table(
        "profiles",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("structure", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_profiles_job_id"),
        sa.PrimaryKeyConstraint("id", name="pk_profiles"),
        sa.UniqueConstraint("key", name="uq_profiles_key"),
    )
