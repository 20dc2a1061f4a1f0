import toy

toy.open_session()
