UPDATE accounts SET balance = $3 WHERE id = $1 AND fence = $2;
