"""The process that decodes. Private: only `isolated_decode` starts it or talks to it."""
