"""The admin's forms. They store only what a person changed."""
