INSERT INTO accounts (id, fence) VALUES ($1, $2)
ON CONFLICT (id) DO UPDATE SET fence = $2 WHERE accounts.fence <= $2
RETURNING balance;
