"""Takes due entities through extract, chunk, embed, write and publish."""
