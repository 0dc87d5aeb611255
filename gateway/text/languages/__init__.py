"""What differs between languages: tables, and the little grammar that numbers need."""
