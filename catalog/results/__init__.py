"""The result types of the public API. These modules import no large libraries."""
