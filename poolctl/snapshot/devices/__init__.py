"""Device claims: what nodes publish, what pods ask for, and which devices the pods of a trial hold."""
