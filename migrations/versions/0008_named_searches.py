"""Names, amendments and clones of searches, and ids that a deletion does not free."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

# Links, scripts, idempotency keys and log folders refer to the rows of these tables by id.
_NUMBERED = ("searches", "candidates", "decisions", "jobs", "events", "notes")


def upgrade() -> None:
    for name in ("name", "folded_name", "unread_target", "amended_fingerprint"):
        op.add_column("searches", sa.Column(name, sa.Text()))
    op.add_column("searches", sa.Column("cloned_from", sa.Integer()))
    op.add_column("searches", sa.Column("amended_at", sa.DateTime()))
    op.add_column(
        "searches", sa.Column("amendments", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column(
        "jobs", sa.Column("for_amendment", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    if op.get_bind().dialect.name == "sqlite":
        _never_reuse_ids()
    op.create_table(
        "amendments",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column(
            "search_id", sa.Integer(), sa.ForeignKey("searches.id"), nullable=False, index=True
        ),
        sa.Column("job_id", sa.Integer(), sa.ForeignKey("jobs.id")),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("author", "reason", "state", "edit", "changes", "verdicts")
        ),
        sa.Column("scored", sa.Integer(), nullable=False),
        sa.Column("problem", sa.Text()),
        sqlite_autoincrement=True,
    )


def _never_reuse_ids() -> None:
    """Rebuild SQLite's tables with AUTOINCREMENT, without which it reuses the highest deleted id.

    Foreign keys cannot be turned off inside a transaction, so they are deferred while a table is
    replaced, and checked afterwards. The one table with a cascading key is still empty.
    """
    connection = op.get_bind()
    connection.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
    for table in _NUMBERED:
        with op.batch_alter_table(
            table, recreate="always", table_kwargs={"sqlite_autoincrement": True}
        ):
            pass
    connection.exec_driver_sql("PRAGMA defer_foreign_keys = OFF")
    if broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        raise RuntimeError(
            f"Row {broken[1]} of {broken[0]} refers to a missing row of {broken[2]}."
        )
