"""Devil sticking, the task that the i860 ran: learning on line to keep a stick in the air."""
