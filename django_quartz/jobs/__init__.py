"""What users write jobs against. Nothing here touches the ORM."""
