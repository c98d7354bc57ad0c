"""Planning outside a search's lock, resolved recipes, what a decision saw, and users' events.

Also what a job needs of a worker, why it went to a CPU, and how fast it runs.
"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column(
        "searches", sa.Column("version", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("searches", sa.Column("plan_due_at", sa.Double()))
    # Opening the database writes each overview and headline again, by the present rules.
    op.execute("UPDATE searches SET overview = NULL")
    for name in ("families", "resolved_recipe"):
        op.add_column("candidates", sa.Column(name, sa.Text()))
    for name in ("reported", "location"):
        op.add_column("decisions", sa.Column(name, sa.Text()))
        # No earlier value was kept, so the candidate's present one is the best that is known.
        op.execute(
            f"UPDATE decisions SET {name} = "
            f"(SELECT {name} FROM candidates WHERE candidates.id = decisions.candidate_id)"
        )
    with op.batch_alter_table("events") as events:
        events.alter_column("search_id", existing_type=sa.Integer(), nullable=True)
    op.add_column("jobs", sa.Column("rate", sa.Double()))
    op.add_column("jobs", sa.Column("placement", sa.Text()))
    op.add_column("jobs", sa.Column("needs", sa.Text(), nullable=False, server_default="{}"))
    # A job that is already queued keeps its estimate, which was for GPUs, and doubled on a CPU.
    op.execute(
        """UPDATE jobs SET needs = '{"pooled_bytes": ' || memory_need
        || ', "cpu_bytes": ' || (2 * memory_need)
        || ', "server": ' || CASE WHEN needs_vllm THEN '"vllm"' ELSE 'null' END || '}'"""
    )
    for name in ("memory_need", "needs_vllm"):
        op.drop_column("jobs", name)
