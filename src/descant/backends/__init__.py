"""What turns a conversation into events."""
