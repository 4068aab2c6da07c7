"""Why a model gives its answers: each rule's part, each column's share, and what would change them."""
