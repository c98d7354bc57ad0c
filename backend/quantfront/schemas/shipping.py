"""A checkpoint's files for download, and its publication to the hub or to a folder."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from quantfront.core.base import Name, Section
from quantfront.core.jobs.messages import StoredFile
from quantfront.core.states import JobState
from quantfront.schemas.common import Id, View
from quantfront.schemas.paging import PageParams

DestinationKind = Literal["hub", "folder"]


class CheckpointFiles(View):
    """The files of a candidate's checkpoint, as they were when it was evaluated."""

    candidate_id: int = Field(description="The candidate's id.")
    name: str = Field(description="The candidate's name.")
    checkpoint_digest: str = Field(description="A SHA-256 digest of the whole list of files.")
    checkpoint_bytes: int = Field(description="The size of all files together.")
    files: dict[str, StoredFile] = Field(description="Each file's size and digest, by name.")


class Pull(CheckpointFiles):
    """A checkpoint that was downloaded, and whose every file was verified."""

    folder: str = Field(description="The folder that holds the files.")
    fetched_bytes: int = Field(
        description="How many bytes this pull fetched. The rest were already in the folder."
    )


class NewPublication(Section):
    """A request to publish a promoted checkpoint. Give either `hub` or `folder`."""

    hub: Name | None = Field(
        default=None,
        description="A model repository on the Hugging Face Hub, as OWNER/NAME. It is created if "
        "it does not exist.",
    )
    folder: Name | None = Field(default=None, description="A folder on the server.")
    public: bool = Field(
        default=False, description="Publish to a public repository. This needs an admin."
    )
    replace: bool = Field(
        default=False,
        description="Replace all that a repository holds, or a folder's earlier checkpoint from "
        "Quantfront. Without it, a destination that holds another model is refused.",
    )

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if bool(self.hub) == bool(self.folder):
            raise ValueError("give either a repository on the hub or a folder")
        if self.public and self.folder:
            raise ValueError("only a repository on the hub can be public")
        return self


class Publication(View):
    """The copying of a promoted checkpoint, its licence and a model card to a destination."""

    id: int = Field(description="The publication's id.")
    candidate_id: int = Field(description="The id of the candidate that is published.")
    checkpoint_digest: str = Field(description="The digest of the checkpoint's files.")
    kind: DestinationKind = Field(description="Whether it goes to the hub or to a folder.")
    destination: str = Field(description="The repository's id, or the folder's path.")
    public: bool = Field(description="True if the repository is public.")
    author: str = Field(description="The user who asked for it.")
    state: JobState = Field(
        description="`succeeded` means that the destination holds the files that were evaluated."
    )
    message: str = Field(description="Why it failed, or a warning about what was published.")
    sent_bytes: int = Field(description="How many bytes of the checkpoint have arrived.")
    total_bytes: int = Field(description="The checkpoint's size in bytes.")
    url: str | None = Field(description="The address of the commit on the hub.")
    revision: str | None = Field(description="The commit on the hub, to pin a deployment to.")
    created_at: datetime = Field(description="When it was asked for.")
    finished_at: datetime | None = Field(description="When it ended.")


class PublicationFilter(PageParams):
    """Selects the publications to list."""

    candidate_id: Id | None = Field(default=None, description="Only those of this candidate.")


class PublishDestinations(View):
    """Where the operator lets this server publish."""

    hub_owners: list[str] = Field(description="The users and organizations on the hub.")
    folders: list[str] = Field(description="The folders in which a checkpoint's folder may be.")
