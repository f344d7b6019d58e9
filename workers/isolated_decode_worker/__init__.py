"""The process that decodes. Private: only `isolated_decode` starts it or talks to it.

It imports no numpy, which would double its start-up time, and start a thread before the sandbox closes.
"""
