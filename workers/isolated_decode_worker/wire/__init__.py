"""What the parent and the worker share: messages, their channel and the arena. Never imports av."""
