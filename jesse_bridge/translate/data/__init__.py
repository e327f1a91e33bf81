"""Operations on abstract values: arithmetic, indexing, and keeping them between bars."""
