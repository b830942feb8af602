"""What a user writes: domains, links, curves, the decorator and the combinators."""
