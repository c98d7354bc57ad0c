"""Alembic runs on the connection that `Database.migrate` hands it."""

from alembic import context

from quantfront.store.models import Row

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Row.metadata,
    render_as_batch=True,
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
