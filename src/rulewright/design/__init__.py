"""The evolve job: sentences, the search for a learner, and its folder."""
