"""Audio codecs whose streaming state is indexed by slot."""
