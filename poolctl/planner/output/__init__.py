"""From the decisions of a cycle to the plan that reports them."""
