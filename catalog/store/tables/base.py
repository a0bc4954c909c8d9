"""The base class of the table models, and helpers that define their columns."""

from typing import Any

from sqlalchemy import MetaData
from sqlalchemy.types import UserDefinedType
from sqlmodel import Field, SQLModel


class DuckDBType(UserDefinedType):
    """A column type that SQLAlchemy lacks, given by its DuckDB name, such as ``FLOAT[3][]``."""

    cache_ok = True

    def __init__(self, type_name: str) -> None:
        self.type_name = type_name

    def get_col_spec(self, **options: Any) -> str:
        """Return the type as written in ``create table``."""
        return self.type_name


class Table(SQLModel):
    """The base of all table models. It has separate metadata, so a user's SQLModel tables may have the same names."""

    metadata = MetaData()


def define_key(description: str, references: str | None = None) -> Any:
    """Return a field that is part of the primary key. ``references`` is a foreign key, as ``table.column``."""
    return Field(
        primary_key=True, foreign_key=references, description=description, sa_column_kwargs={"autoincrement": False}
    )


def define_column(description: str, sql_type: Any = None) -> Any:
    """Return a non-key field. ``sql_type`` overrides the SQL type that its annotation implies."""
    return Field(description=description, **({"sa_type": sql_type} if sql_type else {}))
