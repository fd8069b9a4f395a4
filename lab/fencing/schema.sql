CREATE TABLE IF NOT EXISTS accounts (
    id      text   PRIMARY KEY,
    balance bigint NOT NULL DEFAULT 0,
    fence   bigint NOT NULL  -- the token of the latest holder
);
